// The solver's end of the foamrl bridge: the Function1 `foamrlAction` and the function object
// `foamrlBridge`. bridge.py is the other end, and describes the messages. steady.py uses `foamrlExtrapolation`.
//
// SPDX-License-Identifier: GPL-3.0-or-later

#include "Function1.H"
#include "addToRunTimeSelectionTable.H"
#include "cellPointWeight.H"
#include "fixedValueFvPatchFields.H"
#include "forces.H"
#include "fvcGrad.H"
#include "interpolationCellPoint.H"
#include "mixedFvPatchFields.H"
#include "OFstream.H"
#include "OSspecific.H"
#include "scalarMatrices.H"
#include "surfaceFields.H"
#include "totalPressureFvPatchScalarField.H"
#include "volFields.H"

#include <cerrno>
#include <fcntl.h>
#include <poll.h>
#include <thread>
#include <unistd.h>

namespace Foam
{
namespace
{

// The ramp of the present control interval. Boundary conditions evaluate it several times a step.
struct
{
    scalar start = 0;
    scalar duration = 1;
    scalarField from;
    scalarField to;
} ramp;

// The components of the action that the conditions of the case take.
labelHashSet taken;


// How far a patch has gone with the mesh, since the middle of its bounding box was at `anchor`.
vector displacement(const polyPatch& patch, const point& anchor)
{
    if (!patch.boundaryMesh().mesh().dynamic()) return Zero;
    return boundBox(patch.localPoints(), true).centre() - anchor;
}


// The two named pipes. Only the master rank opens them.
class Channel
{
    int commands_ = -1;
    int readings_ = -1;

    static int connect(const fileName& path, const int mode)
    {
        // Without O_NONBLOCK this would wait for ever if Python had already gone.
        const int fd = ::open(path.c_str(), mode | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0)
        {
            FatalErrorInFunction << "foamrl is not listening on " << path << exit(FatalError);
        }
        ::fcntl(fd, F_SETFL, 0);
        return fd;
    }

    template<class Call, class Byte>
    static void transfer(Call call, const int fd, Byte* bytes, size_t size)
    {
        while (size)
        {
            const ssize_t done = call(fd, bytes, size);
            if (done < 0 && errno == EINTR) continue;
            if (done <= 0) ::_exit(1);
            bytes += done;
            size -= done;
        }
    }

public:

    explicit Channel(const fileName& folder)
    {
        if (!Pstream::master()) return;
        commands_ = connect(folder/"commands.pipe", O_RDONLY);
        readings_ = connect(folder/"readings.pipe", O_WRONLY);

        // End with Python, even in the middle of a long time step.
        std::thread([fd = commands_]
        {
            pollfd hangUp{fd, 0, 0};
            while (::poll(&hangUp, 1, -1) < 1) {}
            ::_exit(1);
        }).detach();
    }

    void send(const UList<double>& values) const
    {
        if (!Pstream::master()) return;
        const double count = values.size();
        transfer(::write, readings_, reinterpret_cast<const char*>(&count), sizeof(count));
        transfer(::write, readings_, values.cdata_bytes(), values.size_bytes());
    }

    List<double> receive(const label count) const
    {
        List<double> values(count);
        if (Pstream::master()) transfer(::read, commands_, values.data_bytes(), values.size_bytes());
        Pstream::broadcast(values);
        return values;
    }
};


// Fields at fixed points, in the flow or on the nearest faces of a patch.
// Each point belongs to one rank, and reads zero on the others.
class Sample
{
    const fvMesh& mesh_;
    const wordList fields_;
    const pointField points_;
    const label patch_;
    const scalar reach_;
    const point anchor_;
    // The cell or face of each point that this rank owns, or -1.
    labelList places_;
    PtrList<cellPointWeight> weights_;
    bool stale_ = false;

    // For time means: the last values, and their integral over the time since the last reading.
    const bool averaged_;
    scalarField last_;
    scalarField integral_;
    scalar span_ = 0;

    label nearestFace(const point& at) const
    {
        const polyPatch& patch = mesh_.boundaryMesh()[patch_];
        label nearest = -1;
        scalar least = GREAT;
        forAll(patch, i)
        {
            const scalar distance = patch[i].nearestPoint(at, mesh_.points()).distance();
            if (distance < least)
            {
                least = distance;
                nearest = i;
            }
        }
        return least <= returnReduce(least, minOp<scalar>()) && least < reach_ ? nearest : -1;
    }

    // The rank that owns each point, or -1.
    labelList locate()
    {
        stale_ = false;
        (void)mesh_.tetBasePtIs();
        const vector moved = patch_ < 0 ? vector::zero : displacement(mesh_.boundaryMesh()[patch_], anchor_);
        labelList owners(points_.size());
        forAll(points_, i)
        {
            places_[i] = patch_ < 0 ? mesh_.findCell(points_[i]) : nearestFace(points_[i] + moved);
            owners[i] = places_[i] < 0 ? -1 : Pstream::myProcNo();
        }
        Pstream::listCombineReduce(owners, maxEqOp<label>());
        forAll(points_, i)
        {
            if (owners[i] != Pstream::myProcNo()) places_[i] = -1;
            if (places_[i] >= 0 && patch_ < 0)
            {
                weights_.set(i, new cellPointWeight(mesh_, points_[i], places_[i]));
            }
        }
        return owners;
    }

    template<class Type>
    bool append(const GeometricField<Type, fvPatchField, volMesh>* field, DynamicList<double>& message) const
    {
        if (!field) return false;

        const interpolationCellPoint<Type> interpolator(*field);
        Field<Type> values(points_.size(), Zero);
        forAll(points_, i)
        {
            if (places_[i] < 0) continue;
            values[i] =
                patch_ < 0 ? interpolator.interpolate(weights_[i]) : field->boundaryField()[patch_][places_[i]];
        }
        Pstream::listCombineGather(values, plusEqOp<Type>());
        for (direction d = 0; d < pTraits<Type>::nComponents; ++d)
        {
            for (const Type& value : values) message.append(component(value, d));
        }
        return true;
    }

    scalarField values()
    {
        if (stale_) locate();
        DynamicList<double> values;
        for (const word& name : fields_)
        {
            if (append(mesh_.findObject<volScalarField>(name), values)) continue;
            if (append(mesh_.findObject<volVectorField>(name), values)) continue;
            if (name != "vorticity" && name != "Q")
            {
                FatalErrorInFunction
                    << "There is no field " << name << " to sample. The solver has "
                    << flatOutput(mesh_.sortedNames<volScalarField>()) << " and "
                    << flatOutput(mesh_.sortedNames<volVectorField>()) << ", and derives vorticity and Q"
                    << exit(FatalError);
            }
            const volTensorField gradient(fvc::grad(mesh_.lookupObject<volVectorField>("U")));
            if (name == "Q") append((0.5*(sqr(tr(gradient)) - tr(gradient & gradient))).get(), values);
            else append((2.0*(*skew(gradient)())).get(), values);
        }
        scalarField result(values.size());
        forAll(values, i) result[i] = values[i];
        return result;
    }

public:

    // Appends to `layout` whether each point was found, then the number of values at each.
    Sample(const fvMesh& mesh, const dictionary& dict, DynamicList<double>& layout)
    :
        mesh_(mesh),
        fields_(dict.get<wordList>("fields")),
        points_(dict.get<List<point>>("points")),
        patch_(mesh.boundaryMesh().findPatchID(dict.getOrDefault<word>("patch", word::null))),
        reach_(dict.getOrDefault<scalar>("reach", 0)),
        anchor_(dict.getOrDefault<point>("anchor", Zero)),
        places_(points_.size()),
        weights_(points_.size()),
        averaged_(dict.getOrDefault("averaged", false))
    {
        for (const label owner : locate()) layout.append(owner >= 0);
        last_ = values();
        integral_.resize(last_.size(), 0);
        layout.append(last_.size()/points_.size());
    }

    // After each time step: the mesh tells only of the last one.
    void step()
    {
        // Sensors on a moving wall go with it. Those in the flow stay where they are.
        stale_ = stale_ || mesh_.topoChanging() || (mesh_.changing() && patch_ < 0);
        if (!averaged_) return;

        const scalarField now(values());
        const scalar deltaT = mesh_.time().deltaTValue();
        integral_ += 0.5*deltaT*(last_ + now);
        span_ += deltaT;
        last_ = now;
    }

    void append(DynamicList<double>& message)
    {
        const scalarField reading(span_ > 0 ? scalarField(integral_/span_) : values());
        for (const scalar value : reading) message.append(value);
        integral_ = 0;
        span_ = 0;
    }
};


// A patch's own condition plus an actuator's. Its copies are plain fixed values, and it writes the first alone.
// Where actuators share a patch, each takes the one before it for the patch's own.
class Actuated : public fixedValueFvPatchVectorField
{
    autoPtr<fvPatchVectorField> own_;
    dictionary condition_;
    const point anchor_;
    const point origin_;
    const volScalarField* weights_;
    // Whether to take away what goes through the wall.
    const bool sliding_;
    tmp<fvPatchVectorField> stock_;

    void makeStock()
    {
        condition_.set("origin", origin_ + displacement(patch().patch(), anchor_));
        stock_ = fvPatchVectorField::New(patch(), internalField(), condition_);
    }

    static void save(const fileName& file, const vectorField& values)
    {
        List<vectorField> parts(Pstream::nProcs());
        parts[Pstream::myProcNo()] = values;
        Pstream::gatherList(parts);
        if (!Pstream::master()) return;
        vectorField all;
        for (const vectorField& part : parts) all.append(part);
        mkDir(file.path());
        OFstream os(file);
        os << all << nl;
    }

public:

    Actuated(autoPtr<fvPatchVectorField> own, const dictionary& dict, const volScalarField* weights)
    :
        fixedValueFvPatchVectorField(own->patch(), own->internalField()),
        own_(std::move(own)),
        condition_(dict.subDict("condition")),
        anchor_(dict.get<point>("anchor")),
        origin_(condition_.getOrDefault<point>("origin", Zero)),
        weights_(weights),
        sliding_(dict.get<bool>("sliding"))
    {
        makeStock();
        vectorField::operator=(*own_);
    }

    vectorField added() const
    {
        vectorField values(stock_());
        if (sliding_) values -= patch().nf()*(patch().nf() & values);
        if (weights_) values *= weights_->boundaryField()[patch().index()];
        return values;
    }

    void updateCoeffs() override
    {
        if (updated()) return;
        // An axis of rotation goes with the wall.
        if (internalField().mesh().changing()) makeStock();
        own_->evaluate();
        stock_.ref().evaluate();
        vectorField::operator=(*own_ + added());
        fixedValueFvPatchVectorField::updateCoeffs();
    }

    // A rotating frame imposes its velocity on some faces, and hands the others back as they were.
    void operator==(const vectorField& values) override
    {
        vectorField own(*own_);
        forAll(values, i)
        {
            if (values[i] != (*this)[i]) own[i] = values[i];
        }
        *own_ == own;
        vectorField::operator=(*own_ + added());
    }

    void autoMap(const fvPatchFieldMapper& mapper) override
    {
        fixedValueFvPatchVectorField::autoMap(mapper);
        own_->autoMap(mapper);
        stock_.ref().autoMap(mapper);
    }

    void write(Ostream& os) const override { own_->write(os); }

    // The present values, as timeVaryingMappedFixedValue reads them.
    void record(const fileName& folder, const bool first) const
    {
        if (first) save(folder/patch().name()/"points", patch().Cf());
        save(folder/patch().name()/db().time().timeName()/"U", *this);
    }
};


// For conditions.py: whether each patch prescribes its velocity, and whether that is always zero.
void reportConditions(const volVectorField& U)
{
    const auto* frames = U.mesh().findObject<IOdictionary>("MRFProperties");
    for (label i = 0; i < U.mesh().boundaryMesh().nNonProcessor(); ++i)
    {
        const fvPatchVectorField& own = U.boundaryField()[i];
        const word type(own.type());
        const bool fixed = isA<fixedValueFvPatchVectorField>(own) && !own.assignable();
        const bool constant =
            type == "noSlip" || type == "fixedValue" || (type == "movingWallVelocity" && !U.mesh().dynamic());
        const bool still = constant && gSum(mag(own)) == 0 && (!frames || frames->empty());
        Info<< "foamrl: patch " << own.patch().name() << " has " << type << ", which is "
            << (still ? "still" : fixed ? "fixed" : "free") << endl;
    }
}


// The lowest of the pressures at which patches are held or, in a closed domain, the mean pressure.
scalar referencePressure(const volScalarField& p)
{
    scalar lowest = GREAT;
    for (label i = 0; i < p.mesh().boundaryMesh().nNonProcessor(); ++i)
    {
        const fvPatchScalarField& own = p.boundaryField()[i];
        if (!own.fixesValue()) continue;
        const scalarField* held = &own;
        if (const auto* total = isA<totalPressureFvPatchScalarField>(own)) held = &total->p0();
        if (const auto* mixed = isA<mixedFvPatchScalarField>(own))
        {
            // Where it has no share of a fixed value at all, it may stand for a gradient.
            if (gSum(mixed->valueFraction()) == 0) continue;
            held = &mixed->refValue();
        }
        const scalar area = gSum(own.patch().magSf());
        if (area > 0) lowest = min(lowest, gSum(own.patch().magSf()*(*held))/area);
    }
    const scalarField& volumes = p.mesh().V();
    return lowest < GREAT ? lowest : gSum(volumes*p.primitiveField())/gSum(volumes);
}


// What the fluid does to a set of patches, and what an actuator there does to the fluid.
class Load : public functionObjects::forces
{
    const labelList patches_;

    const fvPatchVectorField& U(const label i) const { return lookupObject<volVectorField>("U").boundaryField()[i]; }

    // Out of the fluid, and relative to a moving mesh.
    const scalarField& phi(const label i) const { return lookupObject<surfaceScalarField>("phi").boundaryField()[i]; }

public:

    Load(const word& name, const Time& runTime, const dictionary& dict)
    :
        forces(name, runTime, dict),
        patches_(mesh_.boundaryMesh().patchSet(dict.get<wordRes>("patches")).sortedToc())
    {}

    void update(const scalar reference)
    {
        pRef_ = reference;
        calcForcesMoments();
    }

    // The force, with the momentum that flows through the patches, and the mean velocity of the wall itself.
    void appendForce(DynamicList<double>& message, const vector& recoil) const
    {
        vector total = forceEff() + recoil, velocity = Zero;
        scalar area = VSMALL;
        for (const label i : patches_)
        {
            total += gSum(phi(i)*U(i));
            if (U(i).fixesValue()) velocity += gSum(U(i).patch().magSf()*U(i) - phi(i)*U(i).patch().nf());
            area += gSum(U(i).patch().magSf());
        }
        for (const scalar part : total) message.append(part);
        for (const scalar part : velocity) message.append(part/area);
    }

    // The power of the velocity that the actuator adds: by the wall's stress, and by a flux of total pressure.
    void appendPower(DynamicList<double>& message, const Actuated* actuated)
    {
        const label i = patches_.first();
        const vectorField added(actuated ? actuated->added() : vectorField(U(i)));
        const scalarField flux(added & U(i).patch().Sf());
        const scalarField& p = lookupObject<volScalarField>("p").boundaryField()[i];
        const scalarField kinetic(0.5*(phi(i)*magSqr(U(i)) - (phi(i) - flux)*magSqr(U(i) - added)));
        message.append(-gSum(force().boundaryField()[i] & added));
        message.append(-gSum(flux*(p - pRef_) + kinetic));
    }
};


// An actuator on a patch, or else a body force, which a stock source applies.
struct Actuator
{
    autoPtr<Load> load;
    // Unless a stock condition has taken the patch over.
    const Actuated* actuated = nullptr;

    const volScalarField* weights = nullptr;
    autoPtr<Function1<scalar>> level;
    vector direction = Zero;

    // On each cell, for a body force.
    vectorField forces() const
    {
        const fvMesh& mesh = weights->mesh();
        const scalarField& volumes = mesh.V();
        return vectorField(weights->primitiveField()*volumes*(level->value(mesh.time().value())*direction));
    }
};

} // End anonymous namespace


class foamrlAction : public Function1<scalar>
{
    label component_;

public:

    TypeName("foamrlAction");

    foamrlAction(const word& name, const dictionary& dict, const objectRegistry* obr = nullptr)
    :
        Function1<scalar>(name, dict, obr),
        component_(dict.get<label>("component"))
    {
        taken.insert(component_);
    }

    tmp<Function1<scalar>> clone() const override
    {
        return tmp<Function1<scalar>>(new foamrlAction(*this));
    }

    scalar value(const scalar time) const override
    {
        if (component_ >= ramp.to.size()) return 0;
        if (ramp.duration == 0) return ramp.to[component_];
        const scalar share = min(max((time - ramp.start)/ramp.duration, scalar(0)), scalar(1));
        return (1 - share)*ramp.from[component_] + share*ramp.to[component_];
    }

    // Written fields point to one small file, so that replacing it with a table makes the case stock.
    void writeData(Ostream& os) const override
    {
        os.beginBlock(this->name());
        os << indent << "#include \"<constant>/action" << component_ << "\"" << nl;
        os.endBlock();
    }
};

makeScalarFunction1(foamrlAction);


class foamrlBridge : public functionObjects::fvMeshFunctionObject
{
    enum Command { ADVANCE, WRITE, STOP, ADVANCE_TO_OUTPUT };

    // The other end is Python or, in an exported case, a function of the controller's library.
    autoPtr<Channel> channel_;
    void (*decide_)(const double* message, double* actuators) = nullptr;
    PtrList<Load> loads_;
    PtrList<Actuator> actuators_;
    PtrList<Sample> samples_;
    scalar speedLimit_ = GREAT;

    // Where the velocities that no stock condition gives are kept for a replay, if anywhere.
    fileName records_;
    DynamicList<const Actuated*> recorded_;

    // The control loop acts on the clock, which function objects hold as const.
    Time& clock() const { return const_cast<Time&>(time_); }

    scalar remaining() const { return ramp.start + ramp.duration - time_.value(); }

    scalar topSpeed() const
    {
        scalar top = 0;
        for (const vector& U : lookupObject<volVectorField>("U").primitiveField()) top = max(top, magSqr(U));
        return Foam::sqrt(returnReduce(top, maxOp<scalar>()));
    }

    // A command, the speed that counts as a blow-up, and each actuator's value.
    List<double> answerTo(const UList<double>& message) const
    {
        const label count = 2 + ramp.to.size();
        if (channel_)
        {
            channel_->send(message);
            return channel_->receive(count);
        }
        List<double> order(count, 0.0);
        order[0] = ADVANCE;
        order[1] = GREAT;
        if (Pstream::master()) decide_(message.cdata(), order.data() + 2);
        Pstream::broadcast(order);
        return order;
    }

    void connect(const dictionary& dict)
    {
        if (!dict.found("controller"))
        {
            channel_.reset(new Channel(time_.globalPath()));
            return;
        }
        const fileName path(time_.globalPath()/dict.get<fileName>("controller"));
        void* library = dlOpen(path);
        if (library) decide_ = reinterpret_cast<decltype(decide_)>(dlSym(library, "foamrl_decide"));
        if (!decide_) FatalErrorInFunction << "Cannot load " << path << ". Run Allwmake" << exit(FatalError);
    }

    void exchange()
    {
        DynamicList<double> message;
        message.append(time_.value());
        message.append(topSpeed());
        const vectorField& U = lookupObject<volVectorField>("U");
        const scalarField& volumes = mesh_.V();
        const scalar volume = gSum(volumes);
        for (const scalar part : gSum(volumes*U)) message.append(part/volume);
        message.append(gSum(volumes*mag(U))/volume);

        const scalar reference = referencePressure(lookupObject<volScalarField>("p"));
        // The body carries whatever pushes the fluid, as it does a plasma actuator's electrodes.
        vector recoil = Zero;
        for (const Actuator& actuator : actuators_)
        {
            if (actuator.level) recoil -= gSum(actuator.forces());
        }
        forAll(loads_, i)
        {
            loads_[i].update(reference);
            loads_[i].appendForce(message, i ? vector::zero : recoil);
        }
        for (Actuator& actuator : actuators_)
        {
            if (actuator.level)
            {
                message.append(gSum(actuator.forces() & U));
                message.append(0);
                continue;
            }
            actuator.load->update(reference);
            actuator.load->appendPower(message, actuator.actuated);
        }
        for (Sample& sample : samples_) sample.append(message);

        for (;;)
        {
            const List<double> order(answerTo(message));
            if (order[0] == WRITE)
            {
                clock().writeNow();
                // Function objects that transport a scalar write it on a schedule of their own.
                for (const word& name : mesh_.sortedNames<volScalarField>())
                {
                    const auto& field = lookupObject<volScalarField>(name);
                    if (field.readOpt() == IOobject::NO_READ || field.writeOpt() != IOobject::NO_WRITE) continue;
                    field.write();
                    if (field.nOldTimes() > 1) field.oldTime().write();
                }
                continue;
            }
            if (order[0] == STOP) clock().setEndTime(time_.value());
            if (order[0] == ADVANCE_TO_OUTPUT) clock().writeOnce();

            speedLimit_ = order[1];
            ramp.start = time_.value();
            ramp.from = ramp.to;
            forAll(ramp.to, i) ramp.to[i] = order[2 + i];
            return;
        }
    }

    void addActuator(const word& name, const dictionary& settings)
    {
        const bool stock = taken.found(actuators_.size());
        auto* actuator = new Actuator;
        actuators_.append(actuator);
        if (settings.found("weights"))
        {
            const word field(settings.get<word>("weights"));
            const IOobject file(field, time_.timeName(), mesh_, IOobject::MUST_READ, IOobject::AUTO_WRITE);
            actuator->weights = &regIOobject::store(new volScalarField(file, mesh_));
        }
        if (settings.found("level"))
        {
            if (!stock) FatalErrorInFunction << "The solver has not read the body force" << exit(FatalError);
            actuator->level = Function1<scalar>::New("level", settings);
            actuator->direction = settings.get<vector>("direction");
            return;
        }
        if (!stock)
        {
            auto& patches = lookupObjectRef<volVectorField>("U").boundaryFieldRef();
            const label i = mesh_.boundaryMesh().findPatchID(settings.get<wordList>("patches").first());
            auto* actuated = new Actuated(patches.release(i), settings, actuator->weights);
            patches.set(i, actuated);
            actuator->actuated = actuated;
            // Of those on one patch, the last writes last, and has the sum.
            if (isDir(records_)) recorded_.append(actuated);
        }
        actuator->load.reset(new Load(name, time_, settings));
    }

public:

    TypeName("foamrlBridge");

    foamrlBridge(const word& name, const Time& runTime, const dictionary& dict)
    :
        fvMeshFunctionObject(name, runTime, dict),
        records_(runTime.globalPath()/dict.get<word>("records"))
    {
        connect(dict);
        reportConditions(lookupObject<volVectorField>("U"));
        for (const entry& actuator : dict.subDict("actuators")) addActuator(actuator.keyword(), actuator.dict());
        for (const Actuated* patch : recorded_) patch->record(records_, true);
        for (const entry& load : dict.subDict("forces"))
        {
            loads_.append(new Load(load.keyword(), runTime, load.dict()));
        }
        DynamicList<double> layout;
        for (const entry& sample : dict.subDict("samples"))
        {
            samples_.append(new Sample(mesh_, sample.dict(), layout));
        }
        if (channel_) channel_->send(layout);

        ramp.duration = dict.get<scalar>("interval");
        ramp.to = dict.get<scalarList>("held");
        ramp.from = ramp.to;
        exchange();
    }

    bool execute() override
    {
        for (Sample& sample : samples_) sample.step();
        for (const Actuated* patch : recorded_) patch->record(records_, false);
        // A blow-up is reported at once, since an adaptive step would shrink and never reach the end.
        if (remaining() < 0.25*time_.deltaTValue() || !(topSpeed() <= speedLimit_)) exchange();
        return true;
    }

    // Called only where the step is adaptive. Equal steps then land on the end of the interval.
    bool adjustTimeStep() override
    {
        if (ramp.duration > 0)
        {
            const scalar steps = max(ceil(remaining()/time_.deltaTValue() - 1e-6), 1.0);
            clock().setDeltaT(remaining()/steps, false);
        }
        return true;
    }

    bool write() override { return true; }
};

defineTypeNameAndDebug(foamrlBridge, 0);
addToRunTimeSelectionTable(functionObject, foamrlBridge, dictionary);


// Reduced-rank extrapolation, for a steady solver that circles an unstable solution. After `count` states,
// `spacing` iterations apart, the flow becomes the combination of them that changes least.
class foamrlExtrapolation : public functionObjects::fvMeshFunctionObject
{
    const label count_;
    const label spacing_;
    label iterations_ = 0;
    List<vectorField> velocities_;
    List<scalarField> pressures_;
    List<scalarField> fluxes_;

    template<class Type>
    static void combine(Field<Type>& field, const List<Field<Type>>& states, const scalarField& weights)
    {
        field = Zero;
        forAll(weights, i) field += weights[i]*states[i + 1];
    }

public:

    TypeName("foamrlExtrapolation");

    foamrlExtrapolation(const word& name, const Time& runTime, const dictionary& dict)
    :
        fvMeshFunctionObject(name, runTime, dict),
        count_(dict.get<label>("count")),
        spacing_(dict.get<label>("spacing"))
    {}

    bool execute() override
    {
        if (++iterations_ % spacing_) return true;
        auto& U = lookupObjectRef<volVectorField>("U");
        auto& p = lookupObjectRef<volScalarField>("p");
        auto& phi = lookupObjectRef<surfaceScalarField>("phi");
        velocities_.append(U.primitiveField());
        pressures_.append(p.primitiveField());
        fluxes_.append(phi.primitiveField());
        if (velocities_.size() < count_) return true;

        scalarSquareMatrix products(count_ - 1);
        scalarField weights(count_ - 1, 1);
        forAll(weights, i) forAll(weights, j)
        {
            products(i, j) = gSum((velocities_[i + 1] - velocities_[i]) & (velocities_[j + 1] - velocities_[j]));
        }
        forAll(weights, i) products(i, i) = (1 + 1e-4)*products(i, i) + ROOTVSMALL;
        LUsolve(products, weights);
        weights /= sum(weights);

        combine(U.primitiveFieldRef(), velocities_, weights);
        combine(p.primitiveFieldRef(), pressures_, weights);
        combine(phi.primitiveFieldRef(), fluxes_, weights);
        U.correctBoundaryConditions();
        p.correctBoundaryConditions();
        velocities_.clear();
        pressures_.clear();
        fluxes_.clear();
        return true;
    }

    bool write() override { return true; }
};

defineTypeNameAndDebug(foamrlExtrapolation, 0);
addToRunTimeSelectionTable(functionObject, foamrlExtrapolation, dictionary);

} // End namespace Foam
