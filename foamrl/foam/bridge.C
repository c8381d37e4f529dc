// The solver's end of the foamrl bridge: the Function1 `foamrlAction` and the function object
// `foamrlBridge`. bridge.py is the other end, and describes the messages.
//
// SPDX-License-Identifier: GPL-3.0-or-later

#include "Function1.H"
#include "addToRunTimeSelectionTable.H"
#include "cellPointWeight.H"
#include "forces.H"
#include "interpolationCellPoint.H"
#include "surfaceFields.H"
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
        labelList owners(points_.size());
        forAll(points_, i)
        {
            places_[i] = patch_ < 0 ? mesh_.findCell(points_[i]) : nearestFace(points_[i]);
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
    bool append(const word& name, DynamicList<double>& message) const
    {
        const auto* field = mesh_.findObject<GeometricField<Type, fvPatchField, volMesh>>(name);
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
            if (!append<scalar>(name, values) && !append<vector>(name, values))
            {
                FatalErrorInFunction
                    << "There is no field " << name << " to sample. The solver has "
                    << flatOutput(mesh_.sortedNames<volScalarField>()) << " and "
                    << flatOutput(mesh_.sortedNames<volVectorField>()) << exit(FatalError);
            }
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


// What the fluid does to a set of patches: force, moment, and the power that their flux brings in.
class Load : public functionObjects::forces
{
    const labelList patches_;

public:

    Load(const word& name, const Time& runTime, const dictionary& dict)
    :
        forces(name, runTime, dict),
        patches_(mesh_.boundaryMesh().patchSet(dict.get<wordRes>("patches")).sortedToc())
    {}

    void append(DynamicList<double>& message)
    {
        calcForcesMoments();
        for (const scalar part : forceEff()) message.append(part);
        for (const scalar part : momentEff()) message.append(part);

        const auto& U = lookupObject<volVectorField>("U").boundaryField();
        const auto& p = lookupObject<volScalarField>("p").boundaryField();
        const auto& phi = lookupObject<surfaceScalarField>("phi").boundaryField();
        scalar power = 0;
        for (const label i : patches_) power -= gSum(phi[i]*(p[i] + 0.5*magSqr(U[i])));
        message.append(power);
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
    {}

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
    enum Command { ADVANCE, WRITE, STOP };

    Channel channel_;
    PtrList<Load> loads_;
    PtrList<Sample> samples_;
    scalar speedLimit_ = GREAT;

    // The control loop acts on the clock, which function objects hold as const.
    Time& clock() const { return const_cast<Time&>(time_); }

    scalar remaining() const { return ramp.start + ramp.duration - time_.value(); }

    scalar topSpeed() const
    {
        scalar top = 0;
        for (const vector& U : lookupObject<volVectorField>("U").primitiveField()) top = max(top, magSqr(U));
        return Foam::sqrt(returnReduce(top, maxOp<scalar>()));
    }

    void exchange()
    {
        DynamicList<double> message;
        message.append(time_.value());
        message.append(topSpeed());
        for (Load& load : loads_) load.append(message);
        for (Sample& sample : samples_) sample.append(message);

        for (;;)
        {
            channel_.send(message);
            const List<double> order(channel_.receive(2 + ramp.to.size()));
            if (order[0] == WRITE)
            {
                clock().writeNow();
                // Function objects that transport a scalar write it on a schedule of their own.
                for (const word& name : mesh_.sortedNames<volScalarField>())
                {
                    const auto& field = lookupObject<volScalarField>(name);
                    if (field.readOpt() != IOobject::NO_READ && field.writeOpt() == IOobject::NO_WRITE) field.write();
                }
                continue;
            }
            if (order[0] == STOP) clock().setEndTime(time_.value());

            speedLimit_ = order[1];
            ramp.start = time_.value();
            ramp.from = ramp.to;
            forAll(ramp.to, i) ramp.to[i] = order[2 + i];
            return;
        }
    }

public:

    TypeName("foamrlBridge");

    foamrlBridge(const word& name, const Time& runTime, const dictionary& dict)
    :
        fvMeshFunctionObject(name, runTime, dict),
        channel_(runTime.globalPath())
    {
        for (const entry& load : dict.subDict("forces"))
        {
            loads_.append(new Load(load.keyword(), runTime, load.dict()));
        }
        DynamicList<double> layout;
        for (const entry& sample : dict.subDict("samples"))
        {
            samples_.append(new Sample(mesh_, sample.dict(), layout));
        }
        channel_.send(layout);

        ramp.duration = dict.get<scalar>("interval");
        ramp.to.resize(dict.get<label>("actions"), 0);
        exchange();
    }

    bool execute() override
    {
        for (Sample& sample : samples_) sample.step();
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

} // End namespace Foam
